"""Settings, read from the environment. docs/reference/settings.md describes each one."""

import base64
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, field_validator
from pydantic.types import FilePath, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from runscore_contracts.fields import header_safe_secret, validation_error_reason
from runscore_contracts.limits import DEFAULT_MAX_BODY_BYTES
from runscore_domain.errors import SettingsError
from runscore_domain.evaluators import base_url

_YEAR_SECS = 365 * 24 * 3600


def _check_url(url: str, *schemes: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise ValueError(f"must be a URL like {schemes[0]}://host:port")
    return url


def _database_url(secret: SecretStr) -> SecretStr:
    # `_check_url` would be too strict: libpq's form allows several hosts, or none for a socket.
    url = secret.get_secret_value().strip()
    scheme, separator, rest = url.partition("://")
    if not separator or scheme.partition("+")[0] not in ("postgres", "postgresql"):
        raise ValueError("must be a URL like postgresql://user:password@host:5432/database")
    try:
        for host in urlsplit(url).netloc.rpartition("@")[2].split(","):
            _ = urlsplit(f"//{host}").port
    except ValueError:
        raise ValueError("has a bad host or port; percent-encode any / ? # or [ in the password") from None
    return SecretStr(f"postgresql://{rest}")


def _url_list(secret: SecretStr) -> list[str]:
    return [url.strip() for url in secret.get_secret_value().split(",") if url.strip()] or [""]


def _nats_urls(secret: SecretStr) -> SecretStr:
    urls = [url if "://" in url else f"nats://{url}" for url in _url_list(secret)]
    return SecretStr(",".join(_check_url(url, "nats", "tls") for url in urls))


def _endpoint(url: str) -> str:
    _check_url(url := url.strip(), "http", "https")
    if "@" in urlsplit(url).netloc or "?" in url or "#" in url:
        raise ValueError("must be a base URL with no password or query; the secret goes in EVALUATOR_TOKEN")
    return url.rstrip("/")


def _webhook_urls(secret: SecretStr) -> SecretStr:
    return SecretStr(",".join(_check_url(url, "https", "http") for url in dict.fromkeys(_url_list(secret))))


def _public_url(url: str) -> str:
    return _check_url(url, "https", "http").rstrip("/")


def _smtp_url(secret: SecretStr) -> SecretStr:
    return SecretStr(_check_url(secret.get_secret_value().strip(), "smtp", "smtps"))


def _allowed_urls(urls: str) -> str:
    return ",".join(base_url(url, is_a_judges=False) for url in urls.split(",") if url.strip())


HeaderSecret = Annotated[SecretStr, AfterValidator(header_safe_secret)]
Seconds = Annotated[float, Field(gt=0, le=_YEAR_SECS)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]


def webhook_key(secret: SecretStr) -> bytes:
    """Standard Webhooks writes a key as `whsec_` and its base64. Any other secret is the key itself."""
    given = secret.get_secret_value()
    if not given.startswith("whsec_"):
        return given.encode()
    with suppress(ValueError):
        encoded = given.removeprefix("whsec_").rstrip("=")
        if key := base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True):
            return key
    raise ValueError("starts with whsec_, so the rest must be base64")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True, hide_input_in_errors=True)

    database_url: Annotated[SecretStr, AfterValidator(_database_url)] | None = None
    nats_url: Annotated[SecretStr, AfterValidator(_nats_urls)] | None = None
    nats_prefix: str = Field(default="runscore", pattern=r"^[a-z0-9_]{1,40}$")
    nats_replicas: int = Field(default=1, ge=1, le=5)
    nats_creds: FilePath | None = None
    nats_tls_ca: FilePath | None = None
    nats_tls_cert: FilePath | None = None
    nats_tls_key: FilePath | None = None
    admin_key: HeaderSecret | None = None
    admin_email: str | None = None
    secret_key: Annotated[HeaderSecret, Field(min_length=16)] | None = None
    allowed_urls: Annotated[str, AfterValidator(_allowed_urls)] | None = None
    max_body_bytes: int = Field(default=DEFAULT_MAX_BODY_BYTES, ge=1)
    wait_scale: float = Field(default=1, ge=0.01, le=1)
    otlp_quiet_secs: Seconds = 1800
    otlp_grpc_port: int | None = Field(default=None, ge=1, le=65535)
    otlp_join_secs: Annotated[float, Field(ge=0, le=3600)] = 5

    smtp_url: Annotated[SecretStr, AfterValidator(_smtp_url)] | None = None
    smtp_from: Annotated[str | None, Field(validate_default=True, pattern=r"^[^\r\n]*@[^\r\n]*$")] = None
    oidc_issuer: Annotated[str, AfterValidator(_public_url)] | None = None
    oidc_client_id: Annotated[str | None, Field(validate_default=True)] = None
    oidc_client_secret: SecretStr | None = None

    alert_webhook_urls: Annotated[SecretStr, AfterValidator(_webhook_urls)] | None = None
    alert_webhook_secret: Annotated[SecretStr | None, Field(validate_default=True)] = None
    alert_check_secs: Seconds = 60
    public_url: Annotated[str, AfterValidator(_public_url)] | None = None

    evaluator_endpoint: Annotated[str, AfterValidator(_endpoint)] | None = None
    evaluator_token: HeaderSecret | None = None
    evaluator_workers: Count = 2
    evaluator_claim_batch: Count = 4
    evaluator_poll_idle_secs: Seconds = 2
    evaluator_polling_interval_secs: float = Field(default=10, ge=0, le=_YEAR_SECS)
    evaluator_request_timeout_ms: int = Field(default=30_000, ge=1, le=24 * 3600 * 1000)
    evaluator_max_attempts: Count = 5
    evaluator_config_refresh_secs: Seconds = 300
    evaluator_max_poll_duration_secs: Seconds = 3600
    evaluator_catch_up_secs: float = Field(default=60, ge=0, le=_YEAR_SECS)
    evaluator_recover_secs: float = Field(default=86_400, ge=0, le=_YEAR_SECS)

    @field_validator("alert_webhook_secret")
    @classmethod
    def _signs_the_webhooks(cls, secret: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if secret is None and info.data.get("alert_webhook_urls"):
            raise ValueError("is needed with ALERT_WEBHOOK_URLS, because every webhook is signed")
        if secret:
            webhook_key(secret)
        return secret

    @field_validator("smtp_from", "oidc_client_id")
    @classmethod
    def _goes_with_its_url(cls, value: str | None, info: ValidationInfo) -> str | None:
        url = "smtp_url" if info.field_name == "smtp_from" else "oidc_issuer"
        if value is None and info.data.get(url):
            raise ValueError(f"is needed with {url.upper()}")
        return value

    @property
    def allowed_prefixes(self) -> list[str]:
        return self.allowed_urls.split(",") if self.allowed_urls else []

    @property
    def request_timeout_secs(self) -> float:
        return self.evaluator_request_timeout_ms / 1000

    def scaled(self, wait_secs: float) -> float:
        """Returns one of the product's fixed waits, shortened by `WAIT_SCALE`. Timeouts and leases are not scaled."""
        return wait_secs * self.wait_scale

    def required(self, name: str) -> str:
        secret: SecretStr | None = getattr(self, name)
        if secret is None:
            raise SettingsError(f"{name.upper()} is not set; set it, or use `runscore up`, which needs none")
        return secret.get_secret_value()


def load_settings(**overrides: Any) -> Settings:
    try:
        return Settings(**overrides)
    except ValidationError as error:
        first = error.errors()[0]
        reason = validation_error_reason(first)
        raise SettingsError(f"{str(first['loc'][0]).upper()}: {reason}") from None
