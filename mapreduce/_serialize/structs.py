"""Build a script's `msgspec.Struct` class again, whose fields and options can only be given when it is created."""

from typing import Any, NamedTuple

_OPTIONS = (
    *("frozen", "eq", "order", "gc", "weakref", "dict", "cache_hash", "tag", "tag_field"),
    *("array_like", "omit_defaults", "repr_omit_defaults", "forbid_unknown_fields"),
)
# msgspec cannot pickle these classes, whose attributes are the arguments that they were made with.
_CONSTRUCTOR_ARGUMENTS = {
    "msgspec.json.Decoder": ("type", "strict", "dec_hook", "float_hook"),
    "msgspec.msgpack.Decoder": ("type", "strict", "dec_hook", "ext_hook"),
    "msgspec.json.Encoder": ("enc_hook", "decimal_format", "uuid_format", "order"),
    "msgspec.msgpack.Encoder": ("enc_hook", "decimal_format", "uuid_format", "order"),
    "msgspec.Meta": (
        *("gt", "ge", "lt", "le", "multiple_of", "pattern", "min_length", "max_length", "tz"),
        *("title", "description", "examples", "extra_json_schema", "extra"),
    ),
}


class StructDefinition(NamedTuple):
    """Holds what a Struct's `class` statement declared."""

    fields: dict[str, dict[str, Any]]  # the arguments of `msgspec.field` for each field that is not inherited
    options: dict[str, Any]
    has_post_init: bool


def definition_of(cls: Any, annotated_names: list[str]) -> StructDefinition:
    """Return the definition of a Struct class, given the names that its own body annotates."""
    import msgspec

    encoded_names = dict(zip(cls.__struct_fields__, cls.__struct_encode_fields__, strict=True))
    defaults = dict(zip(reversed(cls.__struct_fields__), reversed(cls.__struct_defaults__), strict=False))
    fields = {name: {"name": encoded_names[name]} for name in annotated_names if name in encoded_names}
    for name, arguments in fields.items():
        default = defaults.get(name, msgspec.NODEFAULT)
        if (type(default).__module__, type(default).__name__) == ("msgspec._core", "Factory"):
            arguments["default_factory"] = default.factory
        elif default is not msgspec.NODEFAULT:
            arguments["default"] = default
    options = {name: getattr(cls.__struct_config__, name) for name in _OPTIONS}
    if options["tag"] is None:
        options["tag"] = False  # None would inherit the tag of a base
    options["kw_only"] = any(name not in cls.__match_args__ for name in fields)
    return StructDefinition(fields, options, hasattr(cls, "__post_init__"))


def build(
    metaclass: type, name: str, bases: tuple[type, ...], body: dict[str, Any], definition: StructDefinition
) -> type:
    """Create a Struct class. Its methods and annotations may refer to it, so they are set afterwards."""
    import msgspec

    namespace = {key: value for key, value in body.items() if key != "__slots__"}
    namespace |= {field: msgspec.field(**arguments) for field, arguments in definition.fields.items()}
    namespace["__annotations__"] = dict.fromkeys(definition.fields, Any)
    if definition.has_post_init:
        namespace["__post_init__"] = _call_post_init
    maker: Any = msgspec.StructMeta
    cls: type = maker.__new__(metaclass, name, bases, namespace, **definition.options)
    cls.__annotations__ = {}  # so that a decoder that is made too early fails, and does not accept any type
    if definition.has_post_init:
        type.__delattr__(cls, "__post_init__")
    return cls


def _call_post_init(instance: Any) -> None:
    """Call the real hook. msgspec holds on to the one that a class had when it was created."""
    instance.__post_init__()


def reduce_codec(value: Any) -> tuple[Any, ...] | None:
    """Return how to pickle a decoder, an encoder or a constraint of msgspec's, or None for anything else."""
    kind = type(value)
    names = _CONSTRUCTOR_ARGUMENTS.get(f"{kind.__module__}.{kind.__name__}")
    if names is None:
        return None
    return (_construct, (kind, {name: getattr(value, name) for name in names}))


def _construct(kind: type, arguments: dict[str, Any]) -> Any:
    return kind(**arguments)
