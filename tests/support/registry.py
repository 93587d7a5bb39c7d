"""A provider registry on loopback, over TLS, and plugins in folders."""

import datetime
import hashlib
import http.server
import io
import ipaddress
import json
import ssl
import threading
import zipfile

import pysequoia
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from reactiform.providers.terraform.plugins.folders import this_platform

HERE = this_platform()
ELSEWHERE = "plan9_arm"


def place(root, version, content=b"program", source="registry.opentofu.org/acme/thing", platform=HERE):
    path = root / source / version / platform / f"terraform-provider-{source.rpartition('/')[2]}_v{version}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def write_certificate(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test registry")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    address = x509.SubjectAlternativeName(
        [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("localhost")]
    )
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)


def new_key():
    return pysequoia.Tsk.generate("Test publisher", profile=pysequoia.Profile.RFC4880)


def sign(key, document):
    return pysequoia.sign(key.signer(), document, mode=pysequoia.SignatureMode.DETACHED, armor=False)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        answer = self.server.routes.get(self.path, 404)
        if callable(answer):
            answer(self)
        elif isinstance(answer, int):
            self.reply(answer)
        elif isinstance(answer, str):
            self.reply(302, Location=answer)
        else:
            self.reply(200, answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Content-Type": "application/json", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Registry(http.server.ThreadingHTTPServer):
    """A route is a body, a JSON document, a status, an address to redirect to, or a function of the handler."""

    def __init__(self, certificate):
        super().__init__(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.host = f"127.0.0.1:{self.server_port}"
        self.source = f"{self.host}/acme/thing"
        self.key = new_key()
        self.routes = {"/.well-known/terraform.json": {"providers.v1": "/v1/"}}
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on purpose."""

    def downloads(self):
        return [path for path, _ in self.requests if path.endswith(".zip")]

    def publish(self, version="1.0.0", archive=None, *, type="thing", protocols=("5.0",), platforms=(HERE, ELSEWHERE)):
        """Returns this platform's package document, which a test may spoil."""
        program = f"terraform-provider-{type}"
        names = {platform: f"{program}_{version}_{platform}.zip" for platform in platforms}
        sums = {}
        for platform, name in names.items():
            made = zipped({f"{program}_v{version}": f"{version} {platform}"})
            self.routes[f"/files/{name}"] = body = archive if platform == HERE and archive is not None else made
            sums[name] = hashlib.sha256(body).hexdigest()
        document = "".join(f"{checksum}  {name}\n" for name, checksum in sums.items()).encode()
        self.routes[f"/files/{version}.sums"] = document
        self.routes[f"/files/{version}.sig"] = sign(self.key, document)
        targets = {platform: dict(zip(("os", "arch"), platform.split("_"), strict=True)) for platform in platforms}
        release = {"version": version, "protocols": protocols, "platforms": list(targets.values())}
        self.routes.setdefault(f"/v1/acme/{type}/versions", {"versions": []})["versions"].append(release)
        public = self.key.extract_certificate()
        key = {"key_id": public.fingerprint[-16:].upper(), "ascii_armor": str(public)}
        for platform, name in names.items():
            self.routes[f"/v1/acme/{type}/{version}/download/{platform.replace('_', '/')}"] = {
                **targets[platform],
                "protocols": protocols,
                "filename": name,
                "download_url": f"https://{self.host}/files/{name}",
                "shasums_url": f"/files/{version}.sums",
                "shasums_signature_url": f"/files/{version}.sig",
                "shasum": sums[name],
                "signing_keys": {"gpg_public_keys": [key]},
            }
        return self.routes.get(f"/v1/acme/{type}/{version}/download/{HERE.replace('_', '/')}")


def archive_route(version="1.0.0"):
    return f"/files/terraform-provider-thing_{version}_{HERE}.zip"
