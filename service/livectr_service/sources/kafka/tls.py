"""Certificates and keys, loaded at start so that a wrong path or password is not mistaken for an outage."""

import ssl

from livectr.errors import LivectrError
from livectr_service.sources.settings import KafkaSettings


def tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    """Return a context that checks the broker's certificate and host name."""
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        raise LivectrError(f"Cannot load the Kafka ca_file {settings.ca_file}: {error}") from error
    if settings.cert_file:
        # Given no password at all, OpenSSL would ask for one on the terminal.
        password = settings.key_password.get_secret_value() if settings.key_password else ""
        try:
            context.load_cert_chain(settings.cert_file, settings.key_file, password)
        except OSError as error:
            raise LivectrError(
                f"Cannot load the Kafka cert_file {settings.cert_file} with its key: {error}. "
                "Check cert_file, key_file and key_password."
            ) from error
    return context
