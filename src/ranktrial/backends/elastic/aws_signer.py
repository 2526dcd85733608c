"""Signing of requests with Signature Version 4, for Amazon OpenSearch Service."""

import hashlib
from urllib.parse import parse_qsl

from ranktrial.errors import EngineError, InputError, shorten


class AwsSigner:
    """A signer whose credentials come from wherever the AWS tools look, and are renewed as they expire."""

    def __init__(self, region: str, service: str) -> None:
        try:
            from botocore.exceptions import BotoCoreError
            from botocore.session import Session
        except ImportError:
            raise InputError(
                "cluster.aws_region needs ranktrial's extra 'aws': pip install \".[aws]\" in its checkout."
            ) from None
        try:
            self._credentials = Session().get_credentials()
        except BotoCoreError as error:
            raise InputError(f"cluster.aws_region: {shorten(str(error), 200)}. Fix your AWS config.") from None
        if self._credentials is None:
            raise InputError(
                "cluster.aws_region: there are no AWS credentials. "
                "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        self._region, self._service = region, service

    def __call__(self, method: str, url: str, body: bytes | None) -> dict[str, str]:
        """Return the headers that sign this request."""
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError

        base, _, query = url.partition("?")
        headers = {"x-amz-content-sha256": hashlib.sha256(body or b"").hexdigest()}  # Serverless requires it.
        # The query string is passed as params, so that * and commas are encoded as AWS encodes them to check it.
        request = AWSRequest(method, base, headers, body, dict(parse_qsl(query, keep_blank_values=True)))
        try:
            SigV4Auth(self._credentials.get_frozen_credentials(), self._service, self._region).add_auth(request)
        except (BotoCoreError, ClientError) as error:
            raise EngineError(f"Cannot renew the AWS credentials: {shorten(str(error), 200)}. Log in again.") from None
        return {name.lower(): value for name, value in request.headers.items()}
