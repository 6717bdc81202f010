"""A private CA and a server's certificate, made with openssl as administrators make them."""

import ssl
import subprocess

_NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


def private_ca(folder, is_strict=False, name="IP:127.0.0.1"):
    """A context for a server on 127.0.0.1, and the file of the CA that signed its certificate.

    Unless it `is_strict`, the CA has no key usage extension, which Python 3.13 asks for by default.
    """
    (folder / "names").write_text(f"subjectAltName={name}\n")
    usage = "-addext keyUsage=keyCertSign" if is_strict else ""
    for command in (
        f"req -x509 {_NEW_KEY} {usage} -subj /CN=Authority -days 1 -keyout ca.key -out ca.pem",
        f"req {_NEW_KEY} -subj /CN=server -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -days 1 -extfile names -out server.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return context, folder / "ca.pem"
