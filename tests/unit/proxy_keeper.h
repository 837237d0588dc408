/* Takes the keeper's place for the proxy's parts. Its resolver is on loopback, and it has one
 * secret. */
#pragma once

#define TEST_SECRET "sk-sk-7q"
