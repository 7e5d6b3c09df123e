from uuid import uuid4

from fastapi import APIRouter, BackgroundTasks, Request, Response

from runscore_contracts.access import Introspection, SignInLink
from runscore_contracts.people import CodeAnswer, CodeRequest, Done, LinkRequest, Person, SignedIn, WhoAmI
from runscore_domain.permissions import known_permissions
from runscore_query.signing_in import service
from runscore_query.web.cookies import is_over_https
from runscore_query.web.input_guards import SmallBodyRoute
from runscore_runtime.auth.bearer import TERMINALS_COOKIE, AnyHolder, Secret, scope_from_headers
from runscore_runtime.backends import UsesBackends

router = APIRouter(prefix="/auth", tags=["signing in"], route_class=SmallBodyRoute)


@router.get("/introspect")
async def introspect(request: Request, holder: AnyHolder) -> Introspection:
    """What the key that asks may do."""
    scope = scope_from_headers(holder, request.headers)
    allowed = known_permissions(scope.permissions)
    return Introspection(valid=True, key_id=holder.id, name=holder.name, org=scope.slug, permissions=allowed)


@router.post("/sign-in-link")
async def create_sign_in_link(
    request: Request, holder: AnyHolder, backends: UsesBackends, body: LinkRequest | None = None
) -> SignInLink:
    """A link that signs one browser in, within an hour: as whoever asks, or as the member with this address."""
    scope = scope_from_headers(holder, request.headers)
    if body and body.email:
        return SignInLink(path=await service.create_member_sign_in_path(backends, scope, body.email))
    return SignInLink(path=await backends.keyring.new_link(holder))


@router.post("/otp/request")
async def request_code(body: CodeRequest, backends: UsesBackends, afterwards: BackgroundTasks) -> Done:
    """Mail a code. The answer is the same for an address that is no member's."""
    afterwards.add_task(await service.issue_code_and_prepare_mail(backends, body.email, uuid4()))
    return Done()


@router.post("/otp/verify")
async def verify_code(
    body: CodeAnswer, request: Request, response: Response, backends: UsesBackends
) -> SignedIn:
    """Sign a terminal in. The token is in the cookie `ae_session`, and also works in place of a key."""
    kind = service.TokenKind.TERMINAL
    token, holder = await service.sign_in_with_code(backends, body.email, body.code, uuid4(), kind)
    life_secs = int(kind.value.life.total_seconds())
    response.set_cookie(
        TERMINALS_COOKIE,
        token,
        life_secs,
        path="/api",
        secure=is_over_https(request),
        httponly=True,
        samesite="strict",
    )
    return SignedIn(user=Person(id=holder.id, email=holder.name), expires_in_secs=life_secs)


@router.get("/session")
async def who_am_i(holder: AnyHolder) -> WhoAmI:
    """Whoever asks, and what they may do in each of their organisations."""
    return service.describe_holder(holder)


@router.post("/logout")
async def log_out(secret: Secret, response: Response, backends: UsesBackends) -> Done:
    """End a terminal's sign-in. A key stays as it is."""
    await backends.keyring.end(secret)
    response.delete_cookie(TERMINALS_COOKIE, path="/api")
    return Done()
