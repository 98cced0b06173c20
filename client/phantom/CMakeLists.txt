add_library(phantom STATIC phantom.c)
target_link_libraries(phantom PUBLIC proto)
