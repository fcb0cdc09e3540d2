title: Fidelity
author: the Fidelity authors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", "_build", "_runs", "lib", "lab", "tests", "benchmarks", "build", "dist", "runs", "sweeps", "record"]

# Chapters are executed by papermill, through the reader and the extension named below.
execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath, smartquotes]

bibtex_bibfiles: [book/_static/references.bib]

latex:
  use_jupyterbook_latex: false

sphinx:
  extra_extensions:
    - sphinx_exercise
    - sphinx-mathjax-offline
    - fidelity_lab.book.extension
  config:
    nb_custom_formats:
      .py: [fidelity_lab.book.extension.read_chapter, {}]
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    myst_heading_anchors: 3
    add_module_names: false
    toc_object_entries: false
    html_context: {default_mode: auto}
    html_copy_source: false
    html_show_search_summary: false  # Sphinx's need a web server, so the extension makes its own
    html_static_path: [book/_static]
    html_css_files: [fidelity.css]
    html_js_files: [fidelity.js]
    html_favicon: book/_static/favicon.svg
    html_theme_options:
      home_page_in_toc: true
      use_download_button: false
      use_fullscreen_button: false
      navigation_with_keys: false
