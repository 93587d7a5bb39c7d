"""Reading displays as a user sees them, and a small cloud to make them from."""

import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

from reactiform import (
    App,
    CustomProvider,
    Input,
    InputMap,
    Output,
    Plaintext,
    Resource,
    Stack,
    Workspace,
    optional,
    output,
    required,
)
from reactiform.backends import MemoryBackend

SVG = "{http://www.w3.org/2000/svg}"


class Server(Resource, type="server", provider="cloud"):
    image: Input[str] = required(replace=True)
    env: InputMap[str] = optional()
    password: Input[str | None] = optional(secret=True)
    ip: Output[str] = output(stable=True)


class Cloud:
    """`before[operation, id]` is awaited in that call, and `objects` holds attributes by URN."""

    def __init__(self, **settings):
        self.provider = provider = CustomProvider("cloud")
        self.ws = Workspace(MemoryBackend(), providers=[provider], encryption=Plaintext(), **settings)
        self.objects = {}
        self.before = {}

        async def begin(operation, request):
            if hook := self.before.get((operation, request.urn.rpartition("{")[2][:-1])):
                await hook(request)

        @provider.create(Server)
        async def create(request):
            await begin("create", request)
            self.objects[request.urn] = {**request.inputs, "ip": f"10.0.0.{len(self.objects) + 1}"}
            return self.objects[request.urn]

        @provider.update(Server)
        async def update(request):
            await begin("update", request)
            self.objects[request.urn] |= request.inputs

        @provider.read(Server)
        async def read(request):
            return self.objects.get(request.urn)

        @provider.delete(Server)
        async def delete(request):
            await begin("delete", request)
            if self.objects.get(request.urn, {}).get("ip") == request.prior["ip"]:
                del self.objects[request.urn]


def shop(*members, **outputs):
    return App("shop", Stack("main", members, outputs=outputs))


def raising(error):
    async def hook(request):
        raise error

    return hook


class Shown(HTMLParser):
    """One display: its `html`, the `words` in that, its `pictures`, and its `text` fallback."""

    def __init__(self, subject):
        super().__init__()
        bundle = subject if isinstance(subject, dict) else subject._repr_mimebundle_()
        self.html, self.text = bundle.get("text/html", ""), bundle["text/plain"]
        self.tags, self.attributes, self.pictures, self._data = set(), set(), [], []
        self.feed(self.html)
        self.words = " ".join("".join(self._data).split())
        self.captions = [label.text for picture in self.pictures for label in picture.iter(f"{SVG}text")]
        self.everything = "\n".join([self.html, self.text, self.words, *self.captions])

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)
        self._data.append(" " * (tag in ("div", "td", "summary")))
        if tag == "img":
            source = dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,")
            self.pictures.append(ElementTree.fromstring(base64.b64decode(source, validate=True)))

    def handle_data(self, data):
        self._data.append(data)

    @property
    def critical(self):
        """The id and action of each row of the timeline that is marked."""
        return re.findall(r"◆(\S+) server (\w+)", self.words)


def uncoloured(lines):
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))
