#include "client/web/page.h"

#include <string.h>

#include "client/formats/file_io.h"
#include "proto/basics.h"

#define PAGE_FILE(name, ...)                                                                                 \
    {name, (const unsigned char[]){__VA_ARGS__}, sizeof((const unsigned char[]){__VA_ARGS__})},
#define FOLDER "/page/"

static const struct page_file files[] = {
#include "page.rows"
};

const struct page_file *page_find(const char *path) {
    const char *name = strcmp(path, "/") == 0                       ? "live.html"
                       : strcmp(path, "/workbench") == 0            ? "workbench.html"
                       : strncmp(path, FOLDER, strlen(FOLDER)) == 0 ? path + strlen(FOLDER)
                                                                    : "";
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (strcmp(name, files[i].name) == 0)
            return &files[i];
    return NULL;
}

const char *page_type(const struct page_file *file) {
    return has_suffix(file->name, ".html")  ? "text/html; charset=utf-8"
           : has_suffix(file->name, ".css") ? "text/css"
           : has_suffix(file->name, ".svg") ? "image/svg+xml"
                                            : "text/javascript";
}
