/* Runs an exported header on commands from standard input, each a letter and its argument:
 *   n DOUBLE   the next value is this number         t TEXT\0   the next value is this text
 *   e UINT64   print the row's symbol and its code   f TEXT\0   print this feature's place
 *   r TEXT\0   print whether the first feature can read this text
 */
#include "model.h"

#include <stdio.h>

/* Of the exact length, so that the sanitizer sees a read past its end. */
static char *read_text(void) {
    static char buffer[1 << 16];
    size_t length = 0;
    while ((buffer[length++] = (char)getchar())) continue;
    return memcpy(malloc(length), buffer, length);
}

int main(void) {
    double values[PRIVFAIR_N_FEATURES];
    uint64_t bits;
    for (int at = 0, command; (command = getchar()) != EOF;) {
        char *text = command == 't' || command == 'f' || command == 'r' ? read_text() : NULL;
        if (command == 'n' && fread(&values[at], sizeof values[0], 1, stdin) != 1) return 1;
        if (command == 't') values[at] = privfair_category(at, text);
        if (command == 'f') printf("%d\n", privfair_feature(text));
        if (command == 'r') printf("%d\n", privfair_can_read(0, text));
        if (command == 'e') {
            if (at != PRIVFAIR_N_FEATURES || fread(&bits, sizeof bits, 1, stdin) != 1) return 1;
            printf("%d %d\n", privfair_symbol(values), privfair_encode(values, bits));
        }
        at = command == 'n' || command == 't' ? at + 1 : 0;
        free(text);
    }
    return 0;
}
