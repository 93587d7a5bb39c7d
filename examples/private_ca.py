"""A private certificate authority, and a key and a signed certificate for each host, written into pki/.

export CA_PASSPHRASE=...    # It encrypts the state, which alone holds the authority's key.
reactiform deploy examples/private_ca.py --yes
reactiform destroy examples/private_ca.py --yes
"""

import os
import sys
from pathlib import Path

from reactiform import App, Group, Passphrase, Stack, Workspace
from reactiform.backends import FileBackend
from reactiform.providers.terraform import TerraformProvider

HOSTS = ["api.example.test", "db.example.test"]
HERE = Path(__file__).resolve().parent
PKI = HERE / "pki"
DAYS = 24  # The provider counts in hours.

passphrase = os.environ.get("CA_PASSPHRASE") or sys.exit("Set CA_PASSPHRASE, which encrypts the keys in the state.")
providers = [
    TerraformProvider("hashicorp/tls", "~> 4.0"),
    TerraformProvider("hashicorp/random", "~> 3.6"),
    TerraformProvider("hashicorp/local", "~> 2.5"),
]
workspace = Workspace(FileBackend(HERE / ".reactiform"), providers=providers, encryption=Passphrase(passphrase))


async def app() -> App:
    tls, random, local = [await provider.bindings() for provider in providers]

    name = random.Pet("name")
    ca_key = tls.PrivateKey("key", algorithm="ECDSA", ecdsa_curve="P384")
    ca = tls.SelfSignedCert(
        "certificate",
        private_key_pem=ca_key.private_key_pem,
        subject=[{"common_name": name.id, "organization": "Example"}],
        is_ca_certificate=True,
        allowed_uses=["cert_signing", "crl_signing"],
        validity_period_hours=3650 * DAYS,
    )
    root = local.File("certificate", filename=PKI / "ca.crt", content=ca.cert_pem, file_permission="0644")

    def issue(host: str) -> Group:
        key = tls.PrivateKey("key", algorithm="ECDSA", ecdsa_curve="P256")
        request = tls.CertRequest(
            "request", private_key_pem=key.private_key_pem, subject=[{"common_name": host}], dns_names=[host]
        )
        signed = tls.LocallySignedCert(
            "certificate",
            cert_request_pem=request.cert_request_pem,
            ca_private_key_pem=ca_key.private_key_pem,
            ca_cert_pem=ca.cert_pem,
            allowed_uses=["digital_signature", "server_auth"],
            validity_period_hours=90 * DAYS,
        )
        files = [
            local.File("certificate", filename=PKI / f"{host}.crt", content=signed.cert_pem, file_permission="0644"),
            local.SensitiveFile(
                "key", filename=PKI / f"{host}.key", content=key.private_key_pem, file_permission="0600"
            ),
        ]
        return Group(host, key, request, signed, files)

    authority = Group("authority", name, ca_key, ca, root)
    outputs = {"authority": name.id, "certificate": root.filename}
    return App("private-ca", Stack("main", authority, map(issue, HOSTS), outputs=outputs))
