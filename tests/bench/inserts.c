// The recorder's yardstick: rows of eight integers, inserted one by one in a single transaction.
// usage: bench_inserts FILE COUNT
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

enum { COLUMNS = 8 };

static sqlite3 *database;

static void must(int code) {
  if (code == SQLITE_OK || code == SQLITE_DONE)
    return;
  fprintf(stderr, "bench_inserts: %s\n", sqlite3_errmsg(database));
  exit(1);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: bench_inserts FILE COUNT\n", stderr);
    return 2;
  }
  must(sqlite3_open_v2(argv[1], &database,
                       SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL));
  must(
      sqlite3_exec(database, "BEGIN; CREATE TABLE rows(a, b, c, d, e, f, g, h)", NULL, NULL, NULL));
  sqlite3_stmt *insert;
  must(sqlite3_prepare_v2(database, "INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?, ?)", -1, &insert,
                          NULL));
  for (long row = 0, count = strtol(argv[2], NULL, 10); row < count; row++) {
    for (int column = 1; column <= COLUMNS; column++)
      sqlite3_bind_int64(insert, column, column == 1 ? row * 100 : row % 100 * column);
    must(sqlite3_step(insert));
    sqlite3_reset(insert);
  }
  sqlite3_finalize(insert);
  must(sqlite3_exec(database, "COMMIT", NULL, NULL, NULL));
  must(sqlite3_close(database));
  return 0;
}
