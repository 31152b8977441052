"""Connects to S3 as the AWS tools do, and looks objects up with limited credentials too."""

import contextlib
import functools
import os
import urllib.request
from typing import Any

from tapemill.configs.settings import S3Settings


@functools.cache
def connect(s3: S3Settings, bucket: str) -> Any:
    """Returns Arrow's S3 client. Credentials come from the usual AWS variables, files and roles."""
    from pyarrow import fs

    # Uploads would otherwise carry a checksum that Google Cloud Storage and older servers refuse.
    os.environ.setdefault("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    endpoint = s3.endpoint or _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    proxy = _https_proxy(endpoint or "s3.amazonaws.com")
    region = s3.region or _variable("AWS_REGION", "AWS_DEFAULT_REGION")
    if not (region or proxy):  # Arrow would ask for the bucket's region without the proxy
        region = None if endpoint else fs.resolve_s3_region(bucket)
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or ("us-east-1" if endpoint else None),
        connect_timeout=10,
        request_timeout=60,
        allow_delayed_open=True,  # a small file then takes one request to write, not three
        proxy_options=proxy,
        tls_ca_file_path=_variable("AWS_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"),
    )


def look_up(client: Any, path: str) -> Any:
    """Returns Arrow's FileInfo. Credentials for `prefix/*` may list the prefix, but not HEAD it."""
    from pyarrow import fs

    try:
        return client.get_file_info(path)
    except OSError as error:
        if "ACCESS_DENIED" in str(error):
            with contextlib.suppress(OSError):
                if client.get_file_info(fs.FileSelector(path)):
                    return fs.FileInfo(path, fs.FileType.Directory)
        raise


def is_archived(error: OSError) -> bool:
    """Says whether the object must first be restored. Arrow keeps S3's text, but not its code."""
    return "operation is not valid for the" in str(error)  # "object's storage class", "access tier"


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def _https_proxy(endpoint: str) -> str | None:
    """Returns HTTPS_PROXY if it applies to this endpoint. Arrow cannot use a SOCKS proxy."""
    proxy = urllib.request.getproxies_environment().get("https")
    host = endpoint.removeprefix("https://").partition("/")[0]
    if not proxy or proxy.startswith("socks") or endpoint.startswith("http://"):
        return None
    if urllib.request.proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
