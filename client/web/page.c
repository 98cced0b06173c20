#include "client/web/page.h"

#include <string.h>

#include "proto/basics.h"

static const unsigned char icon_svg[] = {
#include "icon.svg.bytes"
};
static const unsigned char index_html[] = {
#include "index.html.bytes"
};
static const unsigned char style_css[] = {
#include "style.css.bytes"
};
static const unsigned char contrast_js[] = {
#include "contrast.js.bytes"
};
static const unsigned char main_js[] = {
#include "main.js.bytes"
};
static const unsigned char pane_js[] = {
#include "pane.js.bytes"
};
static const unsigned char tables_js[] = {
#include "tables.js.bytes"
};

static const struct page_file files[] = {
    {"/", "text/html; charset=utf-8", index_html, sizeof index_html},
    {"/page/icon.svg", "image/svg+xml", icon_svg, sizeof icon_svg},
    {"/page/style.css", "text/css", style_css, sizeof style_css},
    {"/page/contrast.js", "text/javascript", contrast_js, sizeof contrast_js},
    {"/page/main.js", "text/javascript", main_js, sizeof main_js},
    {"/page/pane.js", "text/javascript", pane_js, sizeof pane_js},
    {"/page/tables.js", "text/javascript", tables_js, sizeof tables_js},
};

const struct page_file *page_find(const char *path) {
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (strcmp(path, files[i].path) == 0)
            return &files[i];
    return NULL;
}
