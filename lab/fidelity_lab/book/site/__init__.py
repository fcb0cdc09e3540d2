"""From chapters to the site: executing them, Sphinx, the PDF and handouts."""
