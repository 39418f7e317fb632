"""Signed bundles that are past a limit, made from the small one that every release must verify."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

TESTDATA = Path(__file__).parents[2] / "testdata"
PUBLIC_KEY = TESTDATA / "keys/first.pub"
IMAGE = "application/vnd.oci.image.manifest.v1+json"
SIGNATURE = "application/vnd.dev.sigstore.bundle.v0.3+json"
APP, MANIFEST = 2, 3
MIB = 1 << 20


def compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def header(path: str, size: int) -> bytes:
    member = tarfile.TarInfo(path)
    member.size = size
    return member.tobuf(tarfile.GNU_FORMAT)


def tar(files: dict[str, bytes]) -> bytes:
    members = (header(path, len(content)) + content + bytes(-len(content) % 512) for path, content in files.items())
    return b"".join(members) + bytes(1024)


def untar(archive: bytes) -> dict[str, bytes]:
    with tarfile.open(fileobj=io.BytesIO(archive)) as members:
        return {member.name: content.read() for member in members if (content := members.extractfile(member))}


class Forgery:
    def __init__(self) -> None:
        self.files = untar((TESTDATA / "format-1/hello.cask").read_bytes())
        self.image = json.loads(self.blob(json.loads(self.files["index.json"])["manifests"][0]))
        self.config = json.loads(self.blob(self.image["config"]))
        self.signatures = 1

    def blob(self, descriptor: Any) -> bytes:
        return self.files[f"blobs/{descriptor['digest'].replace(':', '/')}"]

    def add(self, media_type: str, content: bytes) -> dict[str, object]:
        self.files[f"blobs/{digest(content).replace(':', '/')}"] = content
        return {"mediaType": media_type, "digest": digest(content), "size": len(content)}

    def layer(self, number: int) -> bytes:
        return zlib.decompress(self.blob(self.image["layers"][number]), wbits=31)

    def set_layer(self, number: int, compressed: bytes) -> None:
        self.image["layers"][number] = self.add(self.image["layers"][number]["mediaType"], compressed)

    def edit_manifest(self, change: Callable[[bytes], bytes]) -> None:
        manifest = change(untar(self.layer(MANIFEST))["cask/manifest.json"])
        layer = tar({"cask/manifest.json": manifest})
        self.config["config"]["Labels"]["sealcask.manifest.digest"] = digest(manifest)
        self.config["rootfs"]["diff_ids"][MANIFEST] = digest(layer)
        self.set_layer(MANIFEST, zlib.compress(layer, level=1, wbits=31))

    def append_zeros(self, number: int, start: bytes, mebibytes: int) -> None:
        """Makes a layer `start` and then zeros. Each mebibyte is deflated afresh, so one can be repeated."""

        def piece(content: bytes, wbits: int) -> bytes:
            deflater = zlib.compressobj(9, wbits=wbits)
            return deflater.compress(content) + deflater.flush(zlib.Z_SYNC_FLUSH)

        self.set_layer(number, piece(start, 31) + piece(bytes(MIB), -15) * mebibytes)

    def write(self, path: Path) -> None:
        self.image["config"] = self.add(self.image["config"]["mediaType"], compact(self.config))
        image = self.add(IMAGE, compact(self.image))
        referrers = [self.referrer(image, signature(image, serial, path)) for serial in range(self.signatures)]
        self.files["index.json"] = compact({"schemaVersion": 2, "manifests": [image, *referrers]})
        path.write_bytes(tar(self.files))

    def referrer(self, image: dict[str, object], signed: bytes) -> dict[str, object]:
        kind = {"artifactType": SIGNATURE}
        parts = {
            "config": self.add("application/vnd.oci.empty.v1+json", b"{}"),
            "layers": [self.add(SIGNATURE, signed)],
        }
        return (
            self.add(IMAGE, compact({"schemaVersion": 2, "mediaType": IMAGE, "subject": image} | kind | parts)) | kind
        )


def signature(image: dict[str, object], serial: int, scratch: Path) -> bytes:
    kind = "application/vnd.in-toto+json"
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": str(serial), "digest": {"sha256": str(image["digest"]).removeprefix("sha256:")}}],
        "predicateType": "urn:sealcask:signature:v1",
        "predicate": {"signedAt": "2026-01-01T00:00:00Z"},
    }
    payload = compact(statement)
    scratch.write_bytes(f"DSSEv1 {len(kind)} {kind} {len(payload)} ".encode() + payload)
    sign = ["openssl", "pkeyutl", "-sign", "-rawin", f"-inkey={PUBLIC_KEY.with_suffix('.key')}", f"-in={scratch}"]
    signed = subprocess.run(sign, capture_output=True, check=True).stdout
    key = base64.b64decode("".join(PUBLIC_KEY.read_text().splitlines()[1:-1]))
    return compact(
        {
            "mediaType": SIGNATURE,
            "verificationMaterial": {"publicKey": {"hint": as_base64(hashlib.sha256(key).digest())}},
            "dsseEnvelope": {
                "payloadType": kind,
                "payload": as_base64(payload),
                "signatures": [{"sig": as_base64(signed)}],
            },
        }
    )


def as_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
