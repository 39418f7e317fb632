/* An MCP server whose one tool, `run`, answers with the first line that `git --version` prints. */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void git_version(char *text, size_t size) {
    int ends[2];
    if (pipe(ends) != 0) return;
    if (fork() == 0) {
        dup2(ends[1], 1);
        execlp("git", "git", "--version", NULL);
        _exit(1);
    }
    close(ends[1]);
    if (read(ends[0], text, size - 1) > 0) text[strcspn(text, "\n")] = 0;
    wait(NULL);
}

int main(void) {
    static char line[1 << 16];
    while (fgets(line, sizeof line, stdin)) {
        char id[64], text[128] = "no git", *at = strstr(line, "\"id\":");
        if (!at || sscanf(at + 5, "%63[^,}]", id) != 1) continue;
        printf("{\"jsonrpc\":\"2.0\",\"id\":%s,", id);
        if (strstr(line, "\"initialize\"")) {
            printf("\"result\":{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{\"tools\":{}},"
                   "\"serverInfo\":{\"name\":\"c\",\"version\":\"1\"}}");
        } else if (strstr(line, "\"tools/list\"")) {
            printf("\"result\":{\"tools\":[{\"name\":\"run\",\"inputSchema\":{\"type\":\"object\",\"properties\":{}}}]}");
        } else if (strstr(line, "\"tools/call\"")) {
            git_version(text, sizeof text);
            printf("\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"%s\"}]}", text);
        } else {
            printf("\"error\":{\"code\":-32601,\"message\":\"no such method\"}");
        }
        puts("}");
        fflush(stdout);
    }
}
