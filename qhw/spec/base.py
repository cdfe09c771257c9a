"""The base of all spec models, and the field types they share."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MAX_QUBITS = 1000
MAX_POINTS = 20_000


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


Positive = Annotated[float, Field(gt=0, le=1e12)]
NonNegative = Annotated[float, Field(ge=0, le=1e12)]
Probability = Annotated[float, Field(ge=0, le=1)]
# YAML reads 1e6 as a float.
_whole = BeforeValidator(lambda value: int(value) if isinstance(value, float) and value.is_integer() else value)
Count = Annotated[int, Field(ge=1, le=10**12), _whole]
Repeats = Annotated[int, Field(ge=1, le=100)]
Width = Annotated[int, Field(ge=1, le=MAX_QUBITS)]
Qubit = Annotated[int, Field(ge=0, lt=10 * MAX_QUBITS)]
Edge = Annotated[list[Qubit], Field(min_length=2, max_length=2)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
