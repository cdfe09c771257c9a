"""The providers, by the `backend.kind` that names them."""

from collections.abc import Callable

from qhw.providers.base import Context, Provider, Traits
from qhw.spec.measuring import Backend
from qhw.spec.settings import Settings
lazy from qhw.providers.aer import AerProvider
lazy from qhw.providers.files import FilesProvider
lazy from qhw.providers.ibm.provider import IbmProvider
lazy from qhw.providers.qiskit import qiskit_provider

# Each is named inside a function, so that only the one in use is imported.
PROVIDERS: dict[str, Callable[[], Callable[[Settings, Context], Provider]]] = {
    "aer": lambda: AerProvider,
    "ibm": lambda: IbmProvider,
    "qiskit": lambda: qiskit_provider,
    "files": lambda: FilesProvider,
}


def provider_for(settings: Settings, context: Context | None = None) -> Provider:
    return PROVIDERS[settings.backend.kind]()(settings, context or Context())


def traits_of(backend: Backend) -> Traits:
    """Return the traits of the backend's provider. The exact backend has none, and is like any simulation."""
    return provider_for(Settings(backend)).traits if backend.runs_circuits else Traits()
