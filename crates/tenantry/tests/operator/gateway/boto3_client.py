"""The AWS SDK for Python, with its defaults, as the tenant `python`."""

import io
import os
import random
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

BUCKET = "backups"
THEIRS = "shop-dev/a"
s3 = boto3.client("s3")


def assert_denied(call: Callable[..., object], **arguments: object) -> None:
    try:
        call(Bucket=BUCKET, **arguments)
    except ClientError as error:
        assert error.response["ResponseMetadata"]["HTTPStatusCode"] == 403, error
    else:
        raise AssertionError(f"not refused: {arguments}")


def fetch(request: urllib.request.Request | str) -> tuple[int, bytes]:
    tls = ssl.create_default_context(cafile=os.environ["AWS_CA_BUNDLE"])
    try:
        with urllib.request.urlopen(request, context=tls) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, b""


def transfers() -> None:
    """Over TLS, each body and each part is sent in chunks with a CRC32 trailer."""
    content = random.Random(1).randbytes(9 << 20)
    s3.upload_fileobj(io.BytesIO(content), BUCKET, "python/parts")
    s3.copy_object(Bucket=BUCKET, Key="python/copy", CopySource="backups/python/parts")
    downloaded = io.BytesIO()
    s3.download_fileobj(BUCKET, "python/copy", downloaded)
    assert downloaded.getvalue() == content


def listings() -> None:
    # SeaweedFS does not encode its NextMarker, so no page ends at the plus sign.
    keys = [f"python/list/{name}" for name in ["a+b", "b c", "c:d", "d&<e", "é"]]
    for key in keys:
        s3.put_object(Bucket=BUCKET, Key=key, Body=b"x")
    for version in ["list_objects", "list_objects_v2"]:
        paginator = s3.get_paginator(version)
        pages = paginator.paginate(Bucket=BUCKET, Prefix="python/list/", MaxKeys=2)
        assert list(pages.search("Contents[].Key")) == keys, version
    objects = [{"Key": key} for key in keys]
    deleted = s3.delete_objects(Bucket=BUCKET, Delete={"Objects": objects})["Deleted"]
    assert len(deleted) == len(keys)
    assert "Contents" not in s3.list_objects_v2(Bucket=BUCKET, Prefix="python/list/a")


def presigned_urls() -> None:
    v4 = boto3.client("s3", config=Config(signature_version="s3v4"))

    def url(operation: str, key: str, seconds: int = 600) -> str:
        parameters = {"Bucket": BUCKET, "Key": key}
        return str(v4.generate_presigned_url(operation, parameters, seconds))

    def put(key: str, headers: dict[str, str]) -> int:
        target = url("put_object", key)
        return fetch(urllib.request.Request(target, b"ours", headers, method="PUT"))[0]

    assert put("python/url", {}) == 200
    assert fetch(url("get_object", "python/url")) == (200, b"ours")
    default = s3.generate_presigned_url(
        "get_object", {"Bucket": BUCKET, "Key": "python/url"}
    )
    assert fetch(default) == (200, b"ours")

    assert put(THEIRS, {}) == 403
    assert put("python/url", {"x-amz-copy-source": "backups/python/copy"}) == 403
    assert fetch(url("get_object", THEIRS))[0] == 403
    assert fetch(url("get_object", "python/url").replace("/url", "/copy"))[0] == 403
    assert fetch(url("get_object", "python/url", seconds=0))[0] in (400, 403)


def refusals() -> None:
    for call in [s3.get_object, s3.head_object, s3.delete_object]:
        assert_denied(call, Key=THEIRS)
    assert_denied(s3.put_object, Key=THEIRS, Body=bytes(1 << 20))
    assert_denied(s3.copy_object, Key="python/a", CopySource=f"{BUCKET}/{THEIRS}")
    assert_denied(s3.delete_objects, Delete={"Objects": [{"Key": THEIRS}]})
    assert_denied(s3.list_objects_v2, Prefix="python")
    assert_denied(s3.list_multipart_uploads)
    assert_denied(s3.put_bucket_policy, Policy="{}")


transfers()
listings()
presigned_urls()
refusals()
