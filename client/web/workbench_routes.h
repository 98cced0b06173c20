/* The routes that need the token. */
#pragma once

#include "client/web/board.h"
#include "client/web/exchange.h"
#include "client/workbench/workbench.h"

int serve_workbench(struct mg_connection *connection, struct workbench *workbench, struct board *board,
                    const char *name);
