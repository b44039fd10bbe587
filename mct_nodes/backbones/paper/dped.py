"""The generator of DPED (Ignatov et al. 2017). It sees only 37 pixels around, so MCT shows it 32 x 32."""

from torch import Tensor, nn

from .base import BASE, MCT, PaperBackbone, paper_spec
from .layers import Residual, conv, normed, start_normal


class DPED(PaperBackbone):
    training_spec = paper_spec(batch_size=50, learning_rate=5e-4)

    def __init__(self, size: int = 32, form: str = MCT) -> None:
        super().__init__(size, form)
        blocks = (Residual(*(normed(conv(64, 64), affine=True, eps=1e-3) for _ in range(2))) for _ in range(4))
        self.body = nn.Sequential(conv(3, 64, 9), nn.ReLU(), *blocks, conv(64, 64), nn.ReLU(), conv(64, 64), nn.ReLU())
        output = conv(64, 3, 9)
        start_normal(nn.ModuleList([self.body, output]), std=0.01, bias=0.01)
        self.end_with(output)

    @property
    def picture_size(self) -> int:
        return self.size if self.form == BASE else 4 * self.size

    def features(self, planes: Tensor, reference: Tensor | None = None) -> Tensor:
        features: Tensor = self.body(planes)
        return features

    def as_picture(self, values: Tensor, image: Tensor) -> Tensor:
        return 0.58 * values.tanh() + 0.5
