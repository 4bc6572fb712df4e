# Build with `make book`, which executes the chapters first. Jupyter Book itself executes nothing.
title: Output-constrained Koopman operators
author: the ocbook contributors
copyright: ""
only_build_toc_files: true
exclude_patterns: [.venv]

execute:
  execute_notebooks: "off"
  stderr_output: error

parse:
  myst_enable_extensions: [amsmath, colon_fence, dollarmath]

html:
  home_page_in_navbar: false

repository:
  url: ""

sphinx:
  recursive_update: true
  config:
    extensions:  # listed in full, to leave out sphinx_thebe, whose script fails on load
      - jupyter_book
      - myst_nb
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_proof
      - sphinx_exercise
      - sphinx-mathjax-offline
    copybutton_prompt_text: ">>> |\\.\\.\\. "
    copybutton_prompt_is_regexp: true
    myst_heading_anchors: 4
    myst_url_schemes: {http: null, https: null, site: "{{path}}#{{fragment}}"}
    nb_merge_streams: true
    nitpick_ignore_regex: [["py:(class|exc)", ".*"]]  # types from other packages
    toc_object_entries: false
    autodoc_typehints: none
    autodoc_member_order: bysource
    napoleon_use_param: false
    napoleon_use_rtype: false
    napoleon_custom_sections: [[Attributes, params_style]]
    html_show_copyright: false
    html_context: {default_mode: auto}
    html_theme_options:
      navbar_persistent: []  # without it the mobile menu does not open
