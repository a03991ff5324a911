#include "commands/cli/control_options.h"

#define SETTINGS struct control_request
const struct option control_options[] = {
    OPTION('D', "delay", delay, "MS",
           "Start after MS; -1 waits for --control; 10-20,50-60 are spans"),
    OPTION(0, "control", channel, "fifo:CTL[,ACK]",
           "Obey enable, disable and stop from a FIFO, or from fd:N[,M]"),
    {0},
};
