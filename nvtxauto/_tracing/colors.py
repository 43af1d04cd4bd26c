"""Turns the names and numbers of colours into the ARGB integers that NVTX takes."""

from __future__ import annotations

from nvtxauto._base import system
from nvtxauto._base.errors import OptionError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_OPAQUE = 0xFF000000
# The names that NVIDIA's nvtx has built in keep its values, whose alpha byte is 0.
_NVTX_NAMES = "blue cyan darkgreen green orange purple rapids red white yellow".split()
# The named colours of CSS, and that of the RAPIDS libraries.
_NAMED = """
aliceblue=F0F8FF antiquewhite=FAEBD7 aqua=00FFFF aquamarine=7FFFD4 azure=F0FFFF beige=F5F5DC
bisque=FFE4C4 black=000000 blanchedalmond=FFEBCD blue=0000FF blueviolet=8A2BE2 brown=A52A2A
burlywood=DEB887 cadetblue=5F9EA0 chartreuse=7FFF00 chocolate=D2691E coral=FF7F50
cornflowerblue=6495ED cornsilk=FFF8DC crimson=DC143C cyan=00FFFF darkblue=00008B darkcyan=008B8B
darkgoldenrod=B8860B darkgray=A9A9A9 darkgreen=006400 darkgrey=A9A9A9 darkkhaki=BDB76B
darkmagenta=8B008B darkolivegreen=556B2F darkorange=FF8C00 darkorchid=9932CC darkred=8B0000
darksalmon=E9967A darkseagreen=8FBC8F darkslateblue=483D8B darkslategray=2F4F4F darkslategrey=2F4F4F
darkturquoise=00CED1 darkviolet=9400D3 deeppink=FF1493 deepskyblue=00BFFF dimgray=696969
dimgrey=696969 dodgerblue=1E90FF firebrick=B22222 floralwhite=FFFAF0 forestgreen=228B22
fuchsia=FF00FF gainsboro=DCDCDC ghostwhite=F8F8FF gold=FFD700 goldenrod=DAA520 gray=808080
green=008000 greenyellow=ADFF2F grey=808080 honeydew=F0FFF0 hotpink=FF69B4 indianred=CD5C5C
indigo=4B0082 ivory=FFFFF0 khaki=F0E68C lavender=E6E6FA lavenderblush=FFF0F5 lawngreen=7CFC00
lemonchiffon=FFFACD lightblue=ADD8E6 lightcoral=F08080 lightcyan=E0FFFF lightgoldenrodyellow=FAFAD2
lightgray=D3D3D3 lightgreen=90EE90 lightgrey=D3D3D3 lightpink=FFB6C1 lightsalmon=FFA07A
lightseagreen=20B2AA lightskyblue=87CEFA lightslategray=778899 lightslategrey=778899
lightsteelblue=B0C4DE lightyellow=FFFFE0 lime=00FF00 limegreen=32CD32 linen=FAF0E6 magenta=FF00FF
maroon=800000 mediumaquamarine=66CDAA mediumblue=0000CD mediumorchid=BA55D3 mediumpurple=9370DB
mediumseagreen=3CB371 mediumslateblue=7B68EE mediumspringgreen=00FA9A mediumturquoise=48D1CC
mediumvioletred=C71585 midnightblue=191970 mintcream=F5FFFA mistyrose=FFE4E1 moccasin=FFE4B5
navajowhite=FFDEAD navy=000080 oldlace=FDF5E6 olive=808000 olivedrab=6B8E23 orange=FFA500
orangered=FF4500 orchid=DA70D6 palegoldenrod=EEE8AA palegreen=98FB98 paleturquoise=AFEEEE
palevioletred=DB7093 papayawhip=FFEFD5 peachpuff=FFDAB9 peru=CD853F pink=FFC0CB plum=DDA0DD
powderblue=B0E0E6 purple=800080 rebeccapurple=663399 red=FF0000 rosybrown=BC8F8F royalblue=4169E1
saddlebrown=8B4513 salmon=FA8072 sandybrown=F4A460 seagreen=2E8B57 seashell=FFF5EE sienna=A0522D
silver=C0C0C0 skyblue=87CEEB slateblue=6A5ACD slategray=708090 slategrey=708090 snow=FFFAFA
springgreen=00FF7F steelblue=4682B4 tan=D2B48C teal=008080 thistle=D8BFD8 tomato=FF6347
turquoise=40E0D0 violet=EE82EE wheat=F5DEB3 white=FFFFFF whitesmoke=F5F5F5 yellow=FFFF00
yellowgreen=9ACD32
rapids=7400FF
"""


class _UnknownColor(OptionError, TypeError):
    """nvtx raises a ValueError or a TypeError, depending on whether matplotlib is installed."""


def color_to_hex(color: str | int | Sequence[float] | None = None) -> int:
    """Return a colour as an ARGB integer. None is blue, and an integer is returned as it is.

    `color` is a CSS name, `#RGB`, `#RGBA`, `#RRGGBB`, `#RRGGBBAA`, three or four numbers from 0
    to 1, or, if matplotlib is installed, anything that it takes.
    """
    if isinstance(color, int):
        return color
    number = find("blue" if color is None else color)
    if number is None:
        raise _UnknownColor(
            f"unknown color {color!r}: give a CSS name, '#RRGGBB' or an ARGB integer"
        )
    return number


def find(color: Any) -> int | None:
    """Return the number of a colour that is not an int, or None. The C code calls this too."""
    try:
        if isinstance(color, str):
            return _from_text(color)
        if hasattr(type(color), "__len__"):
            return _from_channels(*color)
        return int(range(2**32)[color])  # a NumPy integer
    except Exception as error:
        if system.is_from_signal_handler(error):
            raise
        return None


def _from_text(text: str) -> int:
    name = text.strip().lower()
    digits = name.removeprefix("#")
    if digits != name and len(digits) in (3, 4, 6, 8) and not digits.strip("0123456789abcdef"):
        digits = digits if len(digits) > 4 else "".join(digit * 2 for digit in digits)
        return int((digits[6:] or "ff") + digits[:6], 16)
    for entry in _NAMED.split():
        if entry[:-7] == name:
            return int(entry[-6:], 16) | (0 if text in _NVTX_NAMES else _OPAQUE)
    matplotlib_colors = __import__("matplotlib.colors", fromlist=["to_rgba"])
    return _from_channels(*matplotlib_colors.to_rgba(text))


def _from_channels(red: float, green: float, blue: float, alpha: float = 1) -> int:
    channels = (alpha, red, green, blue)
    if not all(0 <= channel <= 1 for channel in channels):
        raise ValueError(channels)
    return int.from_bytes(bytes(round(channel * 255) for channel in channels), "big")
