#pragma once

// Shows a file in the user's browser, if they are at a terminal that has one: $BROWSER, or
// xdg-open on a desktop. It is not waited for.
void open_in_browser(const char *path);
