"""What people use today, written as a competent user would. Each runs in a process of its own."""
