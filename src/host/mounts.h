#pragma once

// Where a file system of this type is mounted, for the caller to free; or NULL. With an `option`,
// only a mount that has it counts.
char *mount_point(const char *type, const char *option);
