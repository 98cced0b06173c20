"""What the tests share: the programs, a daemon, a plain protocol client, and analytic scans."""
