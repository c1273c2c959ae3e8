title: When does attention beat convolution?
author: the vitlib contributors
copyright: "2026"
only_build_toc_files: true
bibtex_bibfiles: [references.bib]

execute:
  execute_notebooks: cache  # book/_ext/vitlib_stage.py decides when a chapter runs again
  timeout: 300

launch_buttons:
  notebook_interface: ""

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

sphinx:
  local_extensions:
    vitlib_book: book/_ext
    vitlib_offline: book/_ext
    vitlib_search: book/_ext
  config:
    bibtex_reference_style: author_year
    html_context: {default_mode: auto}  # light or dark, as the reader's system is
    html_math_renderer: mathml
    html_show_sourcelink: false
    html_theme_options:
      home_page_in_toc: true
      use_download_button: false
      # Unless this is said here, pydata-sphinx-theme 0.17 adds a bar with a second search box and
      # a second pair of menu buttons, and binds the menus to those.
      navbar_persistent: []
      logo:
        text: When does attention beat convolution?
    myst_heading_anchors: 3
    nb_code_prompt_show: Show code
    nb_code_prompt_hide: Hide code
    nb_execution_raise_on_error: true
    nb_execution_show_tb: true
    nb_merge_streams: true
    nb_output_stderr: remove  # a verdict's sentence says what its warnings say
    suppress_warnings: [mystnb.unknown_mime_type]  # each figure also comes in Jupyter's own type
