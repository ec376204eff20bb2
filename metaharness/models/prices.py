"""Turns tokens into dollars, by the configured price or else by the `genai-prices` table, which works offline."""

from collections.abc import Callable
from dataclasses import asdict
from urllib.parse import urlsplit

from metaharness.models.base import Model, Usage

# Returns the dollars that a call's usage costs.
Tariff = Callable[[Usage], float]


def vendor_at(url: str) -> str | None:
    """Return the vendor whose API is at `url`, or None if the table of prices knows of none."""
    host = urlsplit(url).hostname or ""
    # A bare host name or an IP address is no vendor's, so the table need not be loaded.
    if "." not in host or host[-1].isdigit():
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, url).id
    except LookupError:
        return None


def tariff(model: Model) -> Tariff | None:
    """Return the function that prices a model's calls, or None if its price is unknown. Unknown is not free."""
    price = model.settings.price
    if price.input is not None and price.output is not None:
        # Cached tokens are among the prompt tokens too, so their rate is the difference from the input price.
        rates = {
            "prompt_tokens": price.input,
            "completion_tokens": price.output,
            "cache_read_tokens": 0 if price.cache_read is None else price.cache_read - price.input,
            "cache_write_tokens": 0 if price.cache_write is None else price.cache_write - price.input,
        }
        return lambda usage: float(sum(count * rates[name] for name, count in asdict(usage).items())) / 1e6
    if model.vendor == "":
        return lambda usage: 0.0
    if model.vendor is None:
        return None
    return _listed_tariff(model.vendor, model.settings.name)


def listed_window(model: Model) -> int | None:
    """Return the model's context window from the table of prices, or None if it is not listed."""
    if not model.vendor:
        return None
    import genai_prices

    try:
        listed = genai_prices.calc_price(genai_prices.Usage(), model.settings.name, provider_id=model.vendor)
    except LookupError:
        return None
    return listed.model.context_window


def _listed_tariff(vendor: str, name: str) -> Tariff | None:
    """Return the model's tariff from the table of prices, or None if it is not listed."""
    import genai_prices

    def cost(usage: Usage) -> float:
        counts = genai_prices.Usage(
            input_tokens=usage.prompt_tokens,
            output_tokens=usage.completion_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        return float(genai_prices.calc_price(counts, name, provider_id=vendor).total_price)

    try:
        cost(Usage())
    except LookupError:
        return None
    return cost
