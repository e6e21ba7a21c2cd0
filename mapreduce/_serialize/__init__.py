"""The user's code and data, as they stand in the caller at the call, and how a worker takes them on.

One walk, which is a pickler, starts at the job and follows all that it can reach:

- A library's modules, classes and functions go by name.
- The user's functions go by value, with each global that their bytecode loads. Code that can look up
  any name, as `globals()` and `getattr(module, name)` can, takes the whole namespace along.
- A worker imports the user's modules, for what importing does, and then the caller's globals and class
  attributes are laid over its own. A script is never run; its classes are built again.
- What cannot be pickled goes as its place in a module, such as `helper.OPTS["lock"]`, where the worker
  finds its own.

All of it is one pickle, so what is one object in the caller is one object in a worker. A Pool's `setup`
has a bundle of its own, which a worker loads once, before its first job's.

In the caller: `packing`, on `walk`. In a worker: `loading`, on `arrival`.
"""
