"""The client that the commands use."""

from typing import Any

import httpx

from runscore.api import Api
from runscore_contracts import jsontext
from runscore_contracts.reading import MeasureRules


class TerminalApi(Api):
    """Keeps the last reply, because `--json` prints what the server sent and not what a model kept of it."""

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        self._last_response = super().request(method, path, **options)
        return self._last_response

    def last_json(self) -> Any:
        return jsontext.parse_json(self._last_response.text)

    def load_reading(self) -> MeasureRules:
        """Returns the scales, directions and thresholds that scores are drawn by."""
        return MeasureRules({measure.name: measure for measure in self.measures()})
