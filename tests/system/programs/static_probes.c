/* Obeys lines such as "query SELECT", and passes static probes as a database would. */
#define _SDT_HAS_SEMAPHORES 1
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <unistd.h>

#define SEMAPHORE(name) __attribute__((section(".probes"))) volatile unsigned short shop_##name##_semaphore
SEMAPHORE(query__start), shop_query__done_semaphore __attribute__((section(".probes")));
SEMAPHORE(plan__start);
SEMAPHORE(plan__done);
SEMAPHORE(restock);

int n_orders = -7;
static struct {
    long price;
    unsigned char count;
} items[3] = { [2] = { 250, 200 } };

__attribute__((noinline)) int lookup(int table, const char *key) {
    return table + (int)strlen(key);
}

__attribute__((noinline)) int wait_for_db(void) {
    return usleep(1000);
}

/* The text is wiped at once, so only a read at the probe can see it. */
__attribute__((noinline)) static void query(char *text, int depth) {
    if (shop_query__start_semaphore)
        DTRACE_PROBE2(shop, query__start, text, depth);
    DTRACE_PROBE(shop, plan__start);
    if (strcmp(text, "error") == 0)
        return;
    DTRACE_PROBE(shop, plan__done);
    if (strcmp(text, "nested") == 0)
        query((char[]){ "inner" }, depth + 1);
    int n_rows = lookup(3, text);
    memset(text, 'x', strlen(text));
    DTRACE_PROBE2(shop, query__done, text, n_rows);
}

int main(void) {
    static char word[16], text[8192];
    for (; scanf("%15s %8191[^\n]", word, text) == 2;
         printf("%d\n", shop_query__start_semaphore), fflush(stdout)) {
        int index = atoi(text);
        if (strcmp(word, "query") == 0)
            query(text, 0);
        if (strcmp(word, "restock") == 0) {
            items[0].count = items[0].price = n_orders++;
            DTRACE_PROBE5(shop, restock, (char *)8, n_orders, items[index].price, items[index].count, -3);
        }
        if (strcmp(word, "wait") == 0)
            wait_for_db();
    }
}
