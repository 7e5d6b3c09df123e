"""Takes events over HTTP, stores them, and announces the sessions that have ended."""

from runscore_ingest.routes import router
from runscore_runtime.service import Service

service = Service(routers=[router], unprefixed=[router])
