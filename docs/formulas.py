"""A MkDocs hook that renders formulas to MathML, so that the manual needs no script or network."""

import html
import re

from latex2mathml.converter import convert
from mkdocs.exceptions import PluginError

FORMULA = re.compile(r'<(span|div) class="arithmatex">\s*\\[(\[](.*?)\\[)\]]\s*</\1>', re.DOTALL)
# The converter writes these as plain letters, with no space before their argument.
OPERATOR = re.compile(r"<m[io]>(log|exp|max|min|tanh)</m[io]>")


def on_page_content(content, page, **_):
    def render(match):
        latex = re.sub(r"\\tag\{(\w+)\}", r"\\qquad (\1)", html.unescape(match[2]))
        mathml = convert(latex, display="block" if match[1] == "div" else "inline")
        mathml = OPERATOR.sub(r'<mo lspace="0.1em" rspace="0.17em">\1</mo>', mathml)
        if "\\" in mathml:  # The converter passes a command that it does not know through.
            raise PluginError(f"{page.file.src_uri}: cannot render {latex}")
        return mathml

    return FORMULA.sub(render, content)
