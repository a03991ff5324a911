// Writes opannotate's listings into a directory, under the paths of their sources. Those paths come
// from debug data and are not trusted: nothing is written outside the directory, through a link, or
// over any file but an earlier listing.
#pragma once

#include "views/text/oprofile/annotate.h"

MUST_CHECK struct error *write_annotated_tree(const char *directory,
                                              const struct op_sources *sources);
