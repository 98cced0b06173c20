/* Makes room among a server's connections, without the help of the library that has them. */
#pragma once

/* Shuts down the connection to this TCP port of the process whose peer has been silent for longest. */
void hang_up_on_quietest(int port);
