"""A private authority, and certificates from it."""

import os
import shutil
import ssl
import subprocess
from pathlib import Path

from support.maven import Unavailable
from support.needs import lacking


def make_certificates(ca_certs, config):
    """A private authority, and a certificate from it for 127.0.0.1 and localhost."""
    if not shutil.which("openssl"):
        raise Unavailable("openssl is needed to make certificates")

    def issue(name, certificate, extensions, signer=()):
        command = ["openssl", "req", "-x509", "-config", os.devnull, "-newkey", "rsa:2048", "-nodes"]
        command += ["-days", "2", "-subj", f"/CN={name}", *signer]
        command += ["-out", certificate, "-keyout", certificate.with_suffix(".key")]
        for extension in ("subjectKeyIdentifier=hash", *extensions):
            command += ["-addext", extension]
        subprocess.run(command, check=True, capture_output=True)

    issue("test authority", ca_certs, ["basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"])
    issue(
        "localhost",
        config / "http.crt",
        ["subjectAltName=IP:127.0.0.1,DNS:localhost", "authorityKeyIdentifier=keyid"],
        signer=["-CA", ca_certs, "-CAkey", ca_certs.with_suffix(".key")],
    )


def mutual_tls():
    """A server's context that insists on a certificate. Writes ca.crt, and http.crt and http.key for both sides."""
    try:
        make_certificates(Path("ca.crt"), Path())
    except Unavailable as reason:
        lacking(str(reason))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile="ca.crt")
    context.load_cert_chain("http.crt", "http.key")
    context.verify_mode = ssl.CERT_REQUIRED
    return context
