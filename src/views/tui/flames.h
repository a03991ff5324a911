// A flame graph in the terminal, hanging from its root.
#pragma once

#include "views/tui/browser.h"

// Shows the browser's event and threads, and follows its data.
void flames_open(struct ui *ui, const struct browser *browser);
