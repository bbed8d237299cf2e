"""A member's `image`: how a file's bytes become the tensor that the model was trained on."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, PositiveInt, model_validator

from inference_assets.config.section import Section, as_list

_IMAGENET = {
    "resize": 256,
    "size": 224,
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
}
_Divisor = Annotated[FiniteFloat, Field(gt=0)]


class Image(Section):
    # One side of a square, or the height and the width.
    size: Annotated[tuple[PositiveInt, ...], BeforeValidator(as_list)]
    resize: PositiveInt | None = None
    interpolation: Literal["bilinear", "bicubic", "nearest"] = "bilinear"
    divide_by: _Divisor = 255.0
    mean: Annotated[tuple[FiniteFloat, ...], BeforeValidator(as_list)] = (0.0,)
    std: Annotated[tuple[_Divisor, ...], BeforeValidator(as_list)] = (1.0,)

    @model_validator(mode="before")
    @classmethod
    def _accept_the_preset(cls, given: Any) -> Any:
        if isinstance(given, str) and given.lower() != "imagenet":
            raise ValueError(f"{given!r} is no preset. Write imagenet, or keys like {{size: 224}}.")
        return _IMAGENET if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.size) not in (1, 2):
            raise ValueError("size is one side, or [height, width]. Change it.")
        if not {len(self.mean), len(self.std)} <= {1, 3}:
            raise ValueError("mean and std are one number, or [red, green, blue]. Change them.")
        if self.resize and self.resize < max(self.size):
            raise ValueError("size is cropped out of resize, so it cannot be larger. Raise resize.")
        return self
