add_library(base STATIC map.c memory.c text.c)
