"""Small documents for tests."""

import io

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure


def pdf_with(*pages):
    """A page for each text. None gives a page that is only a picture, as a scan is."""
    buffer = io.BytesIO()
    with PdfPages(buffer) as pdf:
        for text in pages:
            figure = Figure()
            if text is None:
                figure.figimage([[0, 1], [1, 0]])
            else:
                figure.text(0.1, 0.5, text)
            pdf.savefig(figure)
    return buffer.getvalue()
