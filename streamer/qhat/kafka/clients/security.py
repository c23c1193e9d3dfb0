"""TLS and SASL, in the terms that every client needs."""

import base64
import json
import os
import re
import ssl
import time
import urllib.parse
import urllib.request
from collections.abc import Callable
from typing import TypeVar

from qhat.kafka.clients.interface import QUICK, BrokerError
from qhat.settings.options import BrokerOptions
from qhat.settings.secrets import secret
from qhat_core.errors import SetupError, needs_extra

T = TypeVar("T")


def tls_context(options: BrokerOptions) -> ssl.SSLContext:
    """It verifies the broker's certificate and name."""
    try:
        context = ssl.create_default_context(cafile=options.ssl_ca_file)
    except OSError as error:
        raise SetupError(f"cannot use {options.ssl_ca_file} as ssl_ca_file: {error.strerror}") from None
    if options.ssl_cert_file:
        try:
            context.load_cert_chain(options.ssl_cert_file, options.ssl_key_file, lambda: key_password(options))
        except OSError as error:
            cause = "a wrong key, password or format" if isinstance(error, ssl.SSLError) else error.strerror
            raise SetupError(f"cannot load the certificate {options.ssl_cert_file} and its key: {cause}") from None
    return context


def key_password(options: BrokerOptions) -> str:
    return secret(options.ssl_key_password, options.ssl_key_password_file)


def password(options: BrokerOptions) -> str:
    return secret(options.sasl_password, options.sasl_password_file)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the client's secret to another address."""

    def redirect_request(self, *arguments: object) -> None:
        return None


def _signed(broker: str) -> str:
    """A token for MSK, from the credentials that AWS's library finds. It is good for 15 minutes."""
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        from botocore.credentials import CredentialProvider
        from botocore.session import Session
    except ImportError:
        raise SetupError(needs_extra("aws-msk-iam", "msk")) from None
    named = re.search(r"\.([a-z0-9-]+)\.amazonaws\.com", broker)
    if not (region := named[1] if named else os.environ.get("AWS_REGION")):
        raise SetupError("the broker's name does not show its region; set AWS_REGION")
    try:
        session = Session()
        # By default each session of a role gets a new name, and Kafka drops a connection whose principal changes.
        profile = session.full_config["profiles"].setdefault(session.profile or "default", {})
        profile.setdefault("role_session_name", "qhat")
        provider = CredentialProvider()
        provider.load = session.get_credentials
        return str(MSKAuthTokenProvider.generate_auth_token_from_credentials_provider(region, provider)[0])
    except Exception as error:  # of many kinds, whose words can hold a secret
        raise BrokerError(f"AWS's library found no usable credentials ({type(error).__name__})") from None


class Tokens:
    """For OAUTHBEARER: the password itself, what `sasl_token_url` gives for it (RFC 6749), or what AWS signs."""

    def __init__(self, options: BrokerOptions) -> None:
        self._options = options
        self._token, self.expiry = "", 0.0

    def current(self) -> str:
        options = self._options
        if options.sasl_mechanism == "aws-msk-iam":
            if time.time() >= self.expiry:
                self._token, self.expiry = _signed(options.bootstrap[0]), time.time() + 300
            return self._token
        if not options.sasl_token_url:
            self.expiry = time.time() + 60
            return password(options)
        if time.time() >= self.expiry:
            client = ":".join(map(urllib.parse.quote_plus, (options.sasl_username or "", password(options))))
            form = {"grant_type": "client_credentials", **({"scope": options.sasl_scope} if options.sasl_scope else {})}
            headers = {"Authorization": "Basic " + base64.b64encode(client.encode()).decode()}
            request = urllib.request.Request(options.sasl_token_url, urllib.parse.urlencode(form).encode(), headers)
            try:
                with urllib.request.build_opener(_NoRedirects).open(request, timeout=5) as response:
                    granted = json.load(response)
                self._token, self.expiry = (
                    granted["access_token"],
                    time.time() + 0.8 * float(granted.get("expires_in", 60)),
                )
            except (OSError, ValueError, KeyError, TypeError) as error:
                cause = error if isinstance(error, OSError) else "its answer holds none"
                raise BrokerError(f"sasl_token_url gave no token: {cause}") from None
        return self._token


class NoLogin(Exception):
    """A client could not connect. Its words are only searched, never shown, as they can hold a secret."""


def log_in(options: BrokerOptions, connect: Callable[[float], T]) -> T:
    """Call `connect` with its time limit. If it fails, raise one sentence that says why."""
    bootstrap = ", ".join(options.bootstrap)
    # Among several brokers, a client can spend its time on one that is frozen. A new client chooses again.
    again = min(len(options.bootstrap), 3) - 1
    for attempt, seconds in enumerate([QUICK] * (1 + again) + [4 * QUICK]):
        try:
            return connect(seconds)
        except NoLogin as error:
            cause = str(error).lower()
        if sentence := _explain(bootstrap, cause):
            raise BrokerError(sentence)
        # On a busy machine a handshake can outlast the time limit, before the broker has given its verdict.
        slow = options.protocol != "plaintext" and not any(sign in cause for sign in ("refused", "resolve", "dns"))
        if attempt >= again and not slow:
            break
    login = "" if seconds == QUICK else ", or finishes the login in time"
    raise BrokerError(f"no Kafka broker answers at {bootstrap}{login}; check the address and the security_protocol")


def _explain(bootstrap: str, words: str) -> str | None:
    if any(sign in words for sign in ("certificate verify failed", "certificate_verify_failed")):
        return f"the certificate of the broker at {bootstrap} is not trusted, or is for another name; set ssl_ca_file"
    if "unsupported" in words and "mechanism" in words:
        return f"the broker at {bootstrap} does not offer this sasl_mechanism"
    if any(sign in words for sign in ("saslauthenticationfailed", "authentication failed", "authentication error")):
        return f"the broker at {bootstrap} refused the SASL user name, password or token"
    if any(sign in words for sign in ("gssapi error", "gsserror", "major (")):
        return f"Kerberos gave no ticket for the broker at {bootstrap}; run kinit, or set KRB5_CLIENT_KTNAME"
    if "alert" in words and "certificate" in words:
        return f"the broker at {bootstrap} refused the client's certificate; check ssl_cert_file"
    return None
