"""What can be seen of a page before it is labelled: class words, dates, links and repeated records."""
