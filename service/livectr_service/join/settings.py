"""The settings of the join."""

from pydantic import ByteSize, Field

from livectr.settings import Settings


class JoinSettings(Settings):
    """How impressions get their labels."""

    window_seconds: float = Field(default=600, ge=0.1, le=30 * 86400)
    """An impression clicked within this time is a positive. It is learned when the time is up, clicked or not."""
    lateness_seconds: float = Field(default=60, ge=0, le=86400)
    """How far out of order events may be. A partition that has been silent this long holds nothing back."""
    memory: ByteSize = Field(default=ByteSize(2 * 10**9), ge=2**16)
    """The most that pending impressions and clicks may take. Only what is in use is taken."""
    guard: bool = True
    """Whether to keep impressions out of the model while the click feed has stopped."""
