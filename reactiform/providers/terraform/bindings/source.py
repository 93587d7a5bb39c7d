"""The text of a generated package: a module for each type, and an index that imports them on demand."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import resources

from reactiform.providers.terraform.bindings import names
from reactiform.providers.terraform.bindings.hints import Hints
from reactiform.providers.terraform.bindings.literals import docstring, literal
from reactiform.providers.terraform.bindings.outline import ClassOutline, Keywords, described, outline
from reactiform.providers.terraform.schema import Block, ProviderSchema
from reactiform.values.urns import Kind


def package_files(schema: ProviderSchema, provider: str, origin: str) -> dict[str, str]:
    """Text by relative path. `origin` tells readers which plugin the schema is from."""
    data = _folder("data", schema.data_sources, provider, origin)
    return {
        # The package has its own copy, so that it depends on reactiform's public names alone.
        "_support.py": _template("support.py.txt"),
        "py.typed": "",
        **{f"data/{path}": text for path, text in data.items()},
        **_folder("resource", schema.resources, provider, origin),
    }


def _folder(kind: Kind, blocks: Mapping[str, Block], provider: str, origin: str) -> dict[str, str]:
    classes, modules = names.class_names(blocks), names.module_names(blocks)
    files = {
        f"{modules[type]}.py": _module(name, outline(kind, type, blocks[type], provider))
        for type, name in classes.items()
    }
    table = {name: modules[type] for type, name in classes.items()}
    imports = [f"from .{module} import {name} as {name}\n" for name, module in table.items()]
    if kind == "resource":
        table["data"] = "data"
        imports.insert(0, "from . import data as data\n")
    about = docstring(f"The {'resources' if kind == 'resource' else 'data sources'} of {origin}.")
    entries = "".join(f'    "{name}": "{module}",\n' for name, module in table.items())
    files["__init__.pyi"] = f"{about}\n\n{''.join(imports)}"
    files["__init__.py"] = f"{about}\n\n{_template('index.py.txt')}\n\n_MODULES: dict[str, str] = {{\n{entries}}}\n"
    return files


def _module(name: str, wanted: ClassOutline) -> str:
    is_resource = wanted.kind == "resource"
    hints = Hints(name)
    base = "_rf.Resource" if is_resource else "_rf.DataSource"
    lines = [f"class {name}({base}, {_arguments(wanted.keywords)}):", docstring(wanted.description, "    "), ""]
    for field, it in wanted.fields.items():
        lines.append(f"    {field}: {hints.of_field(it, wanted.fields)} = _rf.{it.role}({_arguments(it.keywords)})")
        if description := described(it.member):
            lines.append(docstring(description, "    "))
    imports = {
        "_b": "import builtins as _b",
        "_t": "import typing as _t",
        "_rf": "import reactiform as _rf",
        "_s": f"from {'.' if is_resource else '..'} import _support as _s",
    }
    head = ["from __future__ import annotations", "", *(imports[alias] for alias in imports if alias in hints.aliases)]
    return "\n\n\n".join(["\n".join(head), *hints.definitions, "\n".join(lines).rstrip()]) + "\n"


def _arguments(keywords: Keywords) -> str:
    return ", ".join(f"{keyword}={literal(value)}" for keyword, value in keywords.items())


def _template(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
