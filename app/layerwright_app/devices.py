"""The devices of this machine. They are looked for off the window's thread, since importing CuPy takes seconds."""

from PySide6.QtCore import QObject, Signal

from layerwright.backends import DeviceInfo, describe_devices
from layerwright.core.devices import ComputeSettings, Placement, resolve
from layerwright.core.errors import LayerwrightError
from layerwright_app.background import Background


class Devices(QObject):
    found = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.listed: list[DeviceInfo] = []
        """Empty until they are found. From then on the engine answers from its cache."""
        self._unknown = "Looking for devices…"
        self.search = Background(self)
        self.search.run(describe_devices, self._keep, self._give_up)

    @property
    def description(self) -> str:
        return "\n\n".join(map(str, self.listed)) or self._unknown

    def resolve(self, compute: ComputeSettings) -> tuple[Placement | None, str]:
        """The placement, or why there is none. Neither is known while the search goes on."""
        try:
            return resolve(compute) if self.listed else None, ""
        except LayerwrightError as refusal:
            return None, str(refusal)

    def _keep(self, devices: list[DeviceInfo]) -> None:
        self.listed = devices
        self.found.emit()

    def _give_up(self, error: str) -> None:
        self._unknown = error
        self.found.emit()
