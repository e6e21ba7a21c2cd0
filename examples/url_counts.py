"""Count requests for each URL in web server logs:  python url_counts.py ACCESS_LOG..."""

import re

from mapreduce import count, emit, run

REQUEST = re.compile(r'"[A-Z]+ (\S+) HTTP/')


def requests(line):
    if request := REQUEST.search(line):
        emit(request[1], 1)
    else:
        count("other lines")


result = run(requests, sum, combine=sum)
for url, hits in result:
    print(url, hits)
print(result.counters)
