"""From a chapter's source to a notebook, through papermill, to the site."""
