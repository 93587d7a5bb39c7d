"""The classes that the other programs use."""

from typing import NotRequired, TypedDict

from reactiform import DataSource, Input, InputList, InputMap, Output, Resource, Value, optional, output, required


class Rule(TypedDict):
    port: Value[int]
    source: NotRequired[Value[str]]


class Server(Resource, type="server", provider="cloud"):
    image: Input[str] = required(replace=True)
    size: Input[int | None] = optional()
    tags: InputMap[str] = optional()
    zones: InputList[str] = optional()
    rules: InputList[Rule] = optional()
    main_rule: Input[Rule | None] = optional()
    id: Output[str] = output(stable=True, identity=True)
    ip: Output[str] = output()
    port: Output[int] = output()


class Database(Server, type="database", holds_data=True):
    password: Input[str] = required(secret=True)
    url: Output[str] = output(secret=True)


class Awkward(Resource, type="awkward", provider="cloud"):
    name: Input[str] = required()
    id: Input[int] = required()
    type: Input[str] = required()
    options: InputList[str] = optional()
    provider: Input[str | None] = optional()
    from_: Input[int | None] = optional()
    self_: Input[bool | None] = optional()
    class_: Output[str] = output()


class Image(DataSource, type="image", provider="cloud"):
    family: Input[str] = required()
    id: Output[str] = output()
