// An MCP server that says what its home's note holds, and saves its argument as the next. `TOOLS` says how many it lists.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    char line[65536] = "", id[64];
    FILE *note = fopen("/cask/home/note", "r");
    fprintf(stderr, "note: %s.\n", note && fgets(line, sizeof line, note) ? line : "none");
    if (argc > 1 && (note = fopen("/cask/home/note", "w"))) fputs(argv[1], note), fclose(note);
    while (fgets(line, sizeof line, stdin)) {
        char *found = strstr(line, "\"id\":");
        if (!found || sscanf(found + 5, "%63[^,}]", id) != 1) continue;
        printf("{\"jsonrpc\":\"2.0\",\"id\":%s,", id);
        if (strstr(line, "\"initialize\"")) {
            puts("\"result\":{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{},\"serverInfo\":{\"name\":\"s\",\"version\":\"1\"}}}");
        } else if (strstr(line, "tools/list")) {
            printf("\"result\":{\"tools\":[");
            for (int n = 0; n < atoi(getenv("TOOLS") ?: "0"); n++) printf("%s{\"name\":\"t%d\",\"inputSchema\":{}}", n ? "," : "", n);
            puts("]}}");
        } else {
            puts("\"error\":{\"code\":-32601,\"message\":\"no\"}}");
        }
        fflush(stdout);
    }
}
