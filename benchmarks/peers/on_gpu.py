"""The peers of the cases on a card. Each imports its library itself, once what that prints is kept from the result."""

from collections.abc import Iterator
from typing import Any

import torch

from benchmarks.measure import rates

WARM_UP_STEPS = 10
STEPS_BETWEEN_WAITS = 4  # for the card, which runs behind the program


def xception_rate(device: str, side: int, batch_size: int, precision: str, seconds: float) -> dict[str, float]:
    """Eager steps of timm's Xception, with the settings that PyTorch's tuning guide gives."""
    import timm

    torch.backends.cudnn.benchmark = True
    model = timm.create_model("legacy_xception", num_classes=2).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    scaler = torch.amp.GradScaler(device, enabled=precision == "float16")
    pixels = torch.rand(batch_size, 3, side, side, device=device).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(2, [batch_size], device=device)

    def steps() -> Iterator[float]:
        while True:
            for _ in range(STEPS_BETWEEN_WAITS):
                with torch.autocast(device, getattr(torch, precision), enabled=precision != "float32"):
                    loss = torch.nn.functional.cross_entropy(model(pixels), labels)
                optimizer.zero_grad()
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
            yield loss.item()

    return rates(steps(), STEPS_BETWEEN_WAITS * batch_size, WARM_UP_STEPS * batch_size, seconds)


def ultralytics_run(data: str, out: str, device: str, options: dict[str, Any]) -> dict[str, Any]:
    """YOLO11n with its default schedule, validation and plots."""
    import ultralytics

    model = ultralytics.YOLO("yolo11n.yaml")
    model.train(data=f"{data}/data.yaml", project=out, device=device, **options)
    return {"version": ultralytics.__version__, "epochs": model.trainer.epoch + 1}
